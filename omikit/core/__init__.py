"""The types that every layer shares: cohorts, outcomes, tasks and the outline of a study."""
