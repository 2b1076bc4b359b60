"""The steps of the Autoanalytics workflow that are easier in Python than in SQL."""

import polars as pl


def speed_distribution(readings: pl.DataFrame, top: int):
    """One trace's highest speeds, and the distance it covered without braking."""
    steps = readings["odometer"].diff().fill_null(0)
    return {
        "top_speeds": readings["speed"].top_k(top).sort().to_list(),
        "coasted": steps.filter(~readings["braking"]).sum(),
    }


def similarity_score(checks: pl.DataFrame, distributions: pl.DataFrame, good_score: float):
    """A driver's score is how alike their driving and lawful driving are: the share of readings within the limit."""
    score = 1 - checks["speeding"].mean()
    return {
        "score": round(score, 4),
        "verdict": "good" if score >= good_score else "bad",
        "top_speed": distributions["top_speeds"].list.max().max(),
        "coasted": round(distributions["coasted"].sum(), 2),
    }
