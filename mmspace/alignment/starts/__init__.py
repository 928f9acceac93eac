"""What the search hands to the solvers that compare two spaces."""
