"""The one search for correspondences, from which every solver between two spaces starts."""
