"""Region callers, which turn a result into loci and regions; and given regions, which are tested whole."""
