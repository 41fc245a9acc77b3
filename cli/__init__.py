"""The command line. Commands import the SDK when they run, so that `--help` is instant."""
