"""Draw the demo's corpus: cartoon signers of an invented language, with ground truth for faces, hands and mattes.

Start with `takes`, which plans and draws each clip. `people` says how someone looks, and `poses` and `glosses` say how
they move. `figure` draws the person, `scenery` draws the background, and `files` writes the results.

Everything comes from seeded random numbers, so generating them in another order changes the demo's pixels.
"""
