"""A mesh as a shaded surface, seen from its broad side."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from mmspace._runtime.types import Array
from mmspace.metrics.mesh import area_vectors
from mmspace.plot.layout import best_turn, principal_axes

_AMBIENT = 0.4
"""The brightness of a face that the light only grazes."""

_TILT = 0.3
"""How far the eye is moved off the thinnest axis, and the light off the eye, so that depth shows."""

_UPRIGHT = 0.8
"""Past this cosine between the eye and the z axis, y points up in place of z."""

_GRAZING = 1e-6
"""A face hides a point if it lies in front by this share of the mesh's size, which rounding cannot cause."""

_CUBE_FILL = 1.55
"""The zoom at which the side of Matplotlib's cube just spans its axes."""


class Camera(NamedTuple):
    """Two unit vectors at right angles: towards the eye, and up the page."""

    eye: Array
    up: Array

    @classmethod
    def facing(cls, vertices: Array) -> Camera:
        long, middle, thin = principal_axes(vertices)[0].T
        eye = _unit(thin + _TILT * (long + middle))
        eye = eye if eye[2] >= 0 else -eye
        up = np.eye(3)[1 if eye[2] > _UPRIGHT else 2]
        return cls(eye, _unit(up - (up @ eye) * eye))

    def carried(self, own: Array, partners: Array) -> Camera:
        """The like view of another mesh, whose vertices `own` correspond to the `partners` that this one sees."""
        turn = best_turn(own, partners, may_reflect=False)
        return Camera(turn @ self.eye, turn @ self.up)

    def hides(self, points: Array, vertices: Array, triangles: Array) -> Array:
        """Whether a face lies between the eye and each point."""
        frame = np.array([np.cross(self.up, self.eye), self.up, self.eye])
        corners = (vertices @ frame.T)[triangles]
        low, high = corners.min(axis=1), corners.max(axis=1)

        def is_hidden(point: Array) -> bool:
            nearer = (low[:, 2] > point[2]) & ((low[:, :2] <= point[:2]) & (point[:2] <= high[:, :2])).all(
                axis=1
            )
            x, y, depths = (corners[nearer] - point).transpose(2, 0, 1)
            areas = x * np.roll(y, 1, axis=1) - y * np.roll(x, 1, axis=1)
            is_inside = (areas >= 0).all(axis=1) | (areas <= 0).all(axis=1)
            return bool((is_inside & (depths.min(axis=1) > _GRAZING * size)).any())

        size = np.ptp(vertices, axis=0).max()
        return np.array([is_hidden(point) for point in points @ frame.T], dtype=bool)

    def aim(self, ax: Any, vertices: Array) -> None:
        """Set the view of 3-D axes, and zoom until the vertices fill them."""
        right = np.cross(self.up, self.eye)
        azimuth, elevation = np.arctan2(self.eye[1], self.eye[0]), np.arcsin(self.eye[2].clip(-1, 1))
        level = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
        roll = np.arctan2(self.up @ level, right @ level)
        ax.view_init(*np.degrees([elevation, azimuth, roll]))
        ax.set_proj_type("ortho")
        frame = np.array([right, self.up, self.eye])
        seen = vertices @ frame.T
        centre = (seen.min(axis=0) + seen.max(axis=0)) / 2 @ frame
        half = np.ptp(seen[:, :2], axis=0).max() / 2 or 1.0
        ax.set(**{f"{axis}lim": (c - half, c + half) for axis, c in zip("xyz", centre)})
        ax.set_box_aspect((1, 1, 1), zoom=_CUBE_FILL)


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def _shaded(vertices: Array, triangles: Array, colors: Array, light: Array) -> Array:
    """Each face's mean colour under Lambert's law, lit on both sides."""
    normals = _unit(area_vectors(vertices / (np.abs(vertices).max() or 1.0), triangles))
    brightness = _AMBIENT + (1 - _AMBIENT) * np.abs(normals @ _unit(light))
    return (colors[triangles].mean(axis=1) * brightness[:, None]).clip(0, 1)


def draw_surface(ax: Any, vertices: Array, triangles: Array, colors: Array, camera: Camera | None) -> None:
    """Draw faces in their vertices' colours. Plane axes look down the third coordinate."""
    solid = np.pad(vertices, ((0, 0), (0, 3 - vertices.shape[1])))
    style: dict[str, Any] = {"linewidths": 0.2, "rasterized": True}
    if ax.name == "3d":
        camera = camera or Camera.facing(solid)
        shades = _shaded(solid, triangles, colors, camera.eye + _TILT * camera.up)
        # Edges in the faces' colours hide the seams that antialiasing leaves between them.
        ax.add_collection3d(Poly3DCollection(solid[triangles], facecolors=shades, edgecolors=shades, **style))
        camera.aim(ax, solid)
        ax.set_axis_off()
        return
    triangles = triangles[np.argsort(solid[triangles, 2].sum(axis=1), kind="stable")]
    shades = _shaded(solid, triangles, colors, np.eye(3)[2])
    ax.add_collection(
        PolyCollection(list(solid[triangles, :2]), facecolors=shades, edgecolors=shades, **style)
    )
    ax.autoscale_view()
    ax.set_aspect("equal", adjustable="datalim")
