# The lasso of glmnet, with the features of one modality penalised more or less than the others.
# Its penalty has the least error on the inner folds.
ipf <- function(X, y, modality = "rna", weight = 1) {
  weights <- rep(ifelse(names(X) == modality, weight, 1), sapply(X, ncol))
  fit <- glmnet::cv.glmnet(do.call(cbind, X), y, foldid = attr(X, "folds"), penalty.factor = weights)
  list(predict = function(X) predict(fit, do.call(cbind, X), s = "lambda.min"))
}

# The random forest of ranger, on the features of all modalities side by side.
forest <- function(X, y, trees = 200) {
  fit <- ranger::ranger(x = do.call(cbind, X), y = y, num.trees = trees, num.threads = 1)
  list(predict = function(X) predict(fit, do.call(cbind, X), num.threads = 1)$predictions)
}
