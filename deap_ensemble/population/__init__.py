"""What every kind of population shares: reading a toolbox, and the generation loop."""
