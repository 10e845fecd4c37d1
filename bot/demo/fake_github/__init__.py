"""A stateful fake of GitHub on loopback, over real git repositories, with as much as the demo needs.

`state` holds the records, `payloads` renders them as JSON, `operations` changes them and `api` serves all that.
tests/fake_github adds Actions, faults, rate limits and the remaining routes.
"""
