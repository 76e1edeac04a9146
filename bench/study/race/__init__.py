"""A race: the best model that a budget allows. `planning` picks the candidates, and `running` shares out the time."""
