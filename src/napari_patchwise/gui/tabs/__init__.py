"""The tabs beside Setup, each of which shows or exports something of a run."""
