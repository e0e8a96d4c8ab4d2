"""A command refuses a flag that is given two values, so a test that varies one must take the first out."""


def override(usual, *changed):
    """The words of `usual` without the flags that `changed` gives or negates, and then `changed`."""

    def plain(word):
        return str(word).replace("--no-", "--")

    replaced = {plain(word) for word in changed if str(word).startswith("--")} - {"--set", "--data"}
    kept, keeping = [], True
    for word in usual:
        if str(word).startswith("--"):
            keeping = plain(word) not in replaced
        if keeping:
            kept.append(word)
    return [*kept, *changed]
