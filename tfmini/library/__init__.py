"""What models and their input are built of, from ops and variables."""
