"""The command that lists the context profiles."""

from factmill.cli import late
from factmill.cli.options import JsonFlag, load_settings
from factmill.cli.output import print_json, say


def profiles(as_json: JsonFlag = False) -> None:
    """List the context profiles."""
    settings = load_settings()
    known = late.Profiles(settings.profiles)
    named = {name: known.get(name) for name in known.names()}
    listed = {name: profile for name, profile in named.items() if profile}
    if as_json:
        print_json({name: profile.model_dump(mode="json") for name, profile in listed.items()})
        return
    say(f"{'default':<16}{settings.search.max_tokens:,} tokens; the index's own passages, by relevance")
    for name, profile in listed.items():
        likes = ", ".join([*profile.prefers, *profile.types]) or "nothing"
        say(f"{name:<15} {profile.tokens[0]:,} to {profile.tokens[2]:,} tokens; by {profile.chunking}; prefers {likes}")


COMMANDS = (profiles,)
