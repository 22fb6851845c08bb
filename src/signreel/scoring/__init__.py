"""Score what a recogniser wrote against the true labels, by letter accuracy or by word error rate."""
