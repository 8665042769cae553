# Writes grf_inference.json: simulated rows, R grf's nuisances and out-of-bag effects on them,
# and the statistics that grf computes from those. Run from this folder: Rscript grf_inference.R
library(grf)
set.seed(1)
n <- 160
X <- round(matrix(runif(n * 3), n), 3)
cluster <- sample(32, n, replace = TRUE)
# Constant within a cluster, where grf's clustered HC3 is the delete-one-cluster estimate.
weight <- round(runif(32, 0.5, 2), 2)[cluster]
z <- rbinom(n, 1, 0.35 + 0.3 * X[, 2])
treatments <- list(
  binary = z,
  dose = round(X[, 2] + rnorm(n), 3),
  complied = rbinom(n, 1, 0.1 + 0.8 * z),
  arm = sample(0:2, n, replace = TRUE)
)
noise <- round(X[, 3] + rnorm(n, sd = 0.5), 3)
outcome <- function(w) round(noise + 3 * X[, 1] * w, 3)
priorities <- cbind(X[, 1] + seq_len(n) * 1e-6, X[, 3] + seq_len(n) * 1e-6)
subset <- X[, 2] > 0.3

coefficients <- function(table) list(estimate = table[, 1], std_error = table[, 2], p_value = table[, 4])
average <- function(...) as.list(setNames(average_treatment_effect(...), c("estimate", "std_error")))
rate <- function(...) {
  fit <- rank_average_treatment_effect(..., R = 2000)
  list(estimate = fit$estimate, std_error = fit$std.err, toc = fit$TOC$estimate,
       toc_std_error = fit$TOC$std.err)
}
fitted_parts <- function(f) list(
  outcome = f$Y.orig, outcome_hat = f$Y.hat, treatment = f$W.orig, treatment_hat = f$W.hat,
  effects = predict(f)$predictions
)

binary_case <- function(...) {
  w <- treatments$binary
  f <- causal_forest(X, outcome(w), w, num.trees = 500, seed = 1, ...)
  c(fitted_parts(f), list(
    scores = get_scores(f), all = average(f), subset = average(f, subset = subset),
    treated = average(f, "treated"), control = average(f, "control"), overlap = average(f, "overlap"),
    projection = coefficients(best_linear_projection(f, X[, 1:2])),
    projection_HC0 = coefficients(best_linear_projection(f, X[, 1:2], vcov.type = "HC0")),
    projection_HC1 = coefficients(best_linear_projection(f, X[, 1:2], vcov.type = "HC1")),
    projection_overlap = coefficients(best_linear_projection(f, X[, 1:2], target.sample = "overlap")),
    calibration = coefficients(test_calibration(f)),
    autoc = rate(f, priorities), qini = rate(f, priorities, target = "QINI"),
    tied = rate(f, floor(10 * X[, 1]))
  ))
}

dose_case <- function() {
  w <- treatments$dose
  f <- causal_forest(X, outcome(w), w, num.trees = 500, seed = 1)
  gamma <- (w - f$W.hat) / predict(regression_forest(X, (w - f$W.hat)^2, seed = 1))$predictions
  c(fitted_parts(f), list(
    debiasing_weights = gamma, all = average(f, debiasing.weights = gamma),
    overlap = average(f, "overlap"), calibration = coefficients(test_calibration(f))
  ))
}

instrument_case <- function() {
  w <- treatments$complied
  f <- instrumental_forest(X, outcome(w), w, z, num.trees = 500, seed = 1)
  compliance <- predict(causal_forest(X, w, z, f$W.hat, f$Z.hat, seed = 1))$predictions
  c(fitted_parts(f), list(
    instrument = z, instrument_hat = f$Z.hat, compliance = compliance,
    all = average(f, compliance.score = compliance),
    projection = coefficients(best_linear_projection(f, X[, 1:2], compliance.score = compliance))
  ))
}

arms_case <- function() {
  w <- treatments$arm
  f <- multi_arm_causal_forest(X, outcome(w), factor(w), num.trees = 500, seed = 1)
  ate <- average_treatment_effect(f)
  list(outcome = f$Y.orig, outcome_hat = f$Y.hat, treatment = w, treatment_hat = t(f$W.hat),
       effects = t(predict(f)$predictions[, , 1]),
       all = list(estimate = ate$estimate, std_error = ate$std.err))
}

to_json <- function(x) {
  if (!is.list(x)) return(paste0("[", paste(sprintf("%.13g", as.numeric(x)), collapse = ","), "]"))
  paste0("{\n", paste0('"', names(x), '": ', sapply(x, to_json), collapse = ",\n"), "\n}")
}
writeLines(to_json(list(
  X = t(X), cluster = cluster - 1, weight = weight, priorities = t(priorities), subset = subset,
  plain = binary_case(), weighted = binary_case(sample.weights = weight),
  clustered = binary_case(clusters = cluster),
  weighted_clustered = binary_case(sample.weights = weight, clusters = cluster),
  dose = dose_case(), instrument = instrument_case(), arms = arms_case()
)), "grf_inference.json")
