"""`signreel review` serves a page on this machine, on which a person watches a set and corrects it.

`server` is the command, `app` has its routes, and `static/` is the page. A `Session` holds what they show: the set's
`catalog`, the table's `decisions`, and the `views` and `queues` made from both. `bundles`, `overlays` and `original`
give what is played.
"""
