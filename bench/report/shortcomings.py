"""What an entry has failed to learn, or has not had the time to."""

from bench.report.results import Results, test_column, val_column

# A score, or a gain in one, that stray pixels can give.
NEGLIGIBLE = 0.01
LAST_STRETCH = 0.25  # of the epochs


def no_better_than_baseline(results: Results) -> list[str]:
    """On validation or on the test split. A split with one class cannot tell, since the baseline is perfect there."""
    if results.table.empty:
        return []
    table, baseline, (on_validation, on_test) = results.table, results.baseline_scores, results.baseline.judged_by
    columns = [column for column in (val_column(on_validation), test_column(on_test)) if baseline[column] < 1]
    return table.index[(table[columns] < baseline[columns] + NEGLIGIBLE).any(axis=1)].tolist()


def never_found(results: Results, entry: str) -> list[str]:
    """The classes of the test masks that it has next to no score for."""
    scores = results.class_scores[entry]
    return scores.index[(scores < NEGLIGIBLE) & (results.test_amounts[scores.index] > 0)].tolist()


def still_improving(results: Results) -> dict[str, int]:
    """The budget of epochs of each entry that used it up and did best near its end, in at least half of its runs."""
    budgets = {}
    for name in results.trained.index:
        most, runs = results.chosen.by_entry[name]["epochs"], results.complete[results.complete.model == name]
        if ((runs.epochs == most) & (runs.best_epoch > (1 - LAST_STRETCH) * most)).mean() >= 0.5:
            budgets[name] = most
    return budgets
