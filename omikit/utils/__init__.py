"""General helpers. Each module has one subject, and none knows what a study is."""
