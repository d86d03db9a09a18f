# The peer of learners.py: cv.glmnet, on its default grid, for the cases in the directory given as the argument.
suppressPackageStartupMessages(library(glmnet))
setwd(commandArgs(trailingOnly = TRUE)[1])
cases <- jsonlite::read_json("cases.json", simplifyVector = TRUE, simplifyDataFrame = FALSE)

# Tune ridge or the lasso on the features `x` of `case`.
fit_glmnet <- function(case, x) {
  y <- if (case$family == "cox") survival::Surv(case$y, case$event) else case$y
  cv_fit <- cv.glmnet(x, y, family = case$family, alpha = case$alpha, foldid = case$folds, cox.ties = "breslow")
  coefficients <- coef(cv_fit, s = "lambda.min")
  if (is.list(coefficients)) coefficients <- do.call(cbind, coefficients)
  list(penalty = cv_fit$lambda.min, rho = 0, coefficients = t(as.matrix(coefficients)))
}

# Tune cooperative learning on the features `x` of `case`, as a lasso on augmented data. The rows are copied for each
# contrast of the modalities, which takes fewer copies than one for each pair.
fit_cooperative <- function(case, x) {
  modality_count <- length(case$sizes)
  contrasts <- contr.poly(modality_count)[rep(seq_len(modality_count), case$sizes), , drop = FALSE] * sqrt(modality_count)
  differences <- do.call(rbind, lapply(seq_len(modality_count - 1), function(k) sweep(x, 2, contrasts[, k], "*")))
  fits <- lapply(case$rho, function(rho) {
    copies <- if (rho > 0) modality_count else 1
    cv_fit <- cv.glmnet(if (rho > 0) rbind(x, sqrt(rho) * differences) else x,
                        c(case$y, numeric((copies - 1) * nrow(x))), foldid = rep(case$folds, copies),
                        intercept = FALSE, standardize = FALSE, keep = TRUE)
    losses <- colMeans((cv_fit$fit.preval[seq_len(nrow(x)), ] - case$y)^2)
    best <- which.min(losses)
    list(penalty = copies * cv_fit$glmnet.fit$lambda[best], rho = rho, loss = losses[[best]],
         coefficients = t(coef(cv_fit$glmnet.fit)[, best]))
  })
  fits[[which.min(sapply(fits, `[[`, "loss"))]]
}

answers <- lapply(cases, function(case) {
  x <- matrix(readBin(case$file, "double", length(case$y) * sum(case$sizes)), length(case$y), byrow = TRUE)
  fit_case <- if (length(case$sizes) > 1) fit_cooperative else fit_glmnet
  seconds <- NULL
  while (length(seconds) < case$max_trials && sum(seconds) < case$time_budget) {
    timing <- system.time(result <- fit_case(case, x), gcFirst = FALSE)
    seconds <- c(seconds, timing[["user.self"]] + timing[["sys.self"]])
  }
  c(result, seconds = min(seconds))
})
jsonlite::write_json(answers, "answers.json", digits = NA, auto_unbox = TRUE)
