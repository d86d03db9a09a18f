"""Learners: each fits one model to one ``Predictors``, for any outcome family that it lists."""
