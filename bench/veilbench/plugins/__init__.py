"""What a defense, an attacker and an encoder are, and how they are found."""
