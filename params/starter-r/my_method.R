# Keeps the features of each modality that go most with the outcome, then fits ridge regression,
# with the penalty that has the least leave-one-out error.
my_method <- function(X, y, keep = 30) {
  # X is a named list of matrices, subjects by features.
  selected <- lapply(X, function(x) head(order(-abs(cor(x, y))), keep))
  stack_selected <- function(X) do.call(cbind, Map(function(x, j) x[, j, drop = FALSE], X, selected))

  z <- scale(stack_selected(X))
  decomposition <- svd(z)
  u <- decomposition$u
  d <- decomposition$d
  rotated <- drop(crossprod(u, y - mean(y)))
  compute_loo_error <- function(penalty) {
    shrinkage <- d^2 / (d^2 + penalty)
    leverage <- 1 / length(y) + u^2 %*% shrinkage
    mean(((y - mean(y) - u %*% (shrinkage * rotated)) / (1 - leverage))^2)
  }
  penalties <- 10^seq(0, 4, length.out = 25)
  penalty <- penalties[which.min(sapply(penalties, compute_loo_error))]
  beta <- decomposition$v %*% (d / (d^2 + penalty) * rotated)

  standardise <- function(X) scale(stack_selected(X), attr(z, "scaled:center"), attr(z, "scaled:scale"))
  list(
    predict = function(X) mean(y) + standardise(X) %*% beta,
    selected = selected
  )
}

# Missing values arrive filled with the training cohort's means.
attr(my_method, "impute") <- TRUE
