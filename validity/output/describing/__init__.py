"""What each cluster holds: means, shares, words, typical rows, a picture and a name."""
