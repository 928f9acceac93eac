"""What each kind of space knows best about its points, in the form that the search takes."""
