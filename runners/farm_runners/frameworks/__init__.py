"""What the front end, the references and the back ends of one framework share."""
