import sys

if not sys.flags.safe_path:
    # `python -m` puts the working folder first on the import path, where a settings file could name a hook in it.
    del sys.path[0]

from factmill.cli.main import main

main()
