"""Draw the demo's corpus: cartoon signers of an invented language, whose true faces, hands and mattes are known.

Start with `takes`, which plans and draws each clip. `people` says how someone looks, `poses` and `glosses` how they
move, and `figure` and `scenery` draw them and what is behind them. `files` writes the results.

Everything comes from seeded random numbers, so changing the order in which those are drawn changes the demo's pixels.
"""
