# The methods of r.py, and their studies in SimDesign: Rscript r.R sparse|latent REPLICATES WORKERS

# Ridge regression on all features, with a fixed penalty.
ridge <- function(X, y) {
  x <- do.call(cbind, X)
  beta <- crossprod(x, solve(tcrossprod(x) + diag(500, nrow(x)), y))
  list(predict = function(X) do.call(cbind, X) %*% beta)
}

# The lasso on all features, tuned on five folds.
lasso <- function(X, y) {
  fit <- glmnet::cv.glmnet(do.call(cbind, X), y, foldid = seq_along(y) %% 5 + 1)
  list(predict = function(X) predict(fit, do.call(cbind, X), s = "lambda.min"))
}

# Predict zero, so that the time of a fit is all overhead.
fit_zero <- function(X, y) list(predict = function(X) numeric(nrow(X[[1]])))

# A mechanism whose outcome follows five features of one modality.
sparse <- function() function(n) {
  X <- lapply(c(methylation = 150, protein = 50, rna = 300), function(p) matrix(rnorm(n * p), n))
  list(X = X, y = rowSums(X$rna[, 1:5]) / sqrt(5) + rnorm(n))
}

# omikit's built-in mechanism, with its defaults.
latent <- function(signal) function(n) {
  draw_normals <- function(p) matrix(rnorm(n * p), n)
  shared <- draw_normals(2)
  explained <- 0
  X <- lapply(c(methylation = 150, protein = 50, rna = 300), function(p) {
    u <- sqrt(0.5) * (shared + draw_normals(2))
    v <- draw_normals(2)
    explained <<- explained + if (signal == "shared") rowSums(u) / sqrt(24) else rowSums(v) / sqrt(12)
    x <- draw_normals(p)
    x[, 1:40] <- sqrt(0.51) * x[, 1:40] + 0.7 / sqrt(2) * cbind(u + v, u - v, -u - v, v - u)[, rep(1:8, 5)]
    x
  })
  list(X = X, y = explained + sqrt(0.5) * rnorm(n))
}

if (sys.nframe() == 0) {
  arguments <- commandArgs(TRUE)
  replicates <- as.integer(arguments[2])
  workers <- as.integer(arguments[3])
  draws <- if (arguments[1] == "sparse") list(sparse()) else list(latent("shared"), latent("specific"))
  design <- SimDesign::createDesign(n = c(100, 200), draw = seq_along(draws))
  means <- SimDesign::runSimulation(
    design, replicates,
    generate = function(condition, fixed_objects) lapply(c(condition$n, 1000), fixed_objects$draws[[condition$draw]]),
    analyse = function(condition, dat, fixed_objects) {
      sapply(fixed_objects$methods, function(f) mean((f(dat[[1]]$X, dat[[1]]$y)$predict(dat[[2]]$X) - dat[[2]]$y)^2))
    },
    summarise = function(condition, results, fixed_objects) colMeans(results),
    fixed_objects = list(draws = draws, methods = list(ridge = ridge, lasso = lasso)),
    parallel = workers > 1, ncores = workers, seed = seq_len(nrow(design)), save = FALSE, verbose = FALSE
  )
  cat(mean(means$lasso), mean(means$ridge))
}
