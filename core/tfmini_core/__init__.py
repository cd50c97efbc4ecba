"""What two sides of tfmini share. It imports none of them."""
