"""MOTChallenge: a text file of boxes for each video."""
