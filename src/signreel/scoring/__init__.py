"""Score what a recogniser wrote against the true labels, by counting its errors, or by BLEU or chrF."""
