# Write grf_forests.csv: simulated inputs, and R grf's training-row predictions for them.
# Run from this folder with `Rscript grf_forests.R`; the stored file is from grf 2.6.1.
#
# One tree on all rows, without honesty and with every feature tried at each node, involves no
# randomness unless two splits tie. Output columns are named CASE.DATA.1, CASE.DATA.2, ...
library(grf)
set.seed(3)

n <- 200
X <- round(cbind(rnorm(n), rnorm(n), sample(6, n, replace = TRUE)), 3)
z_hat <- round(plogis(0.4 * X[, 2]), 3)
z <- rbinom(n, 1, z_hat)
w_hat <- round(0.2 + 0.6 * z_hat, 3)
w <- rbinom(n, 1, 0.2 + 0.6 * z)
y_hat <- round(0.8 * X[, 2], 3)
y <- round(X[, 2] + 2 * w * (X[, 1] > 0) + rnorm(n), 4)
y2_hat <- round(0.3 * X[, 3], 3)
y2 <- round(y2_hat - w * X[, 1] + rnorm(n), 4)
dose_hat <- round(0.5 * X[, 1], 3)
dose <- round(dose_hat + rnorm(n), 3)
arm_hat <- round(cbind(0.6 * z_hat, 0.4, 0.6 * (1 - z_hat)), 4)
arm <- apply(arm_hat, 1, function(p) sample(0:2, 1, prob = p))
label <- findInterval(X[, 1] + 0.5 * X[, 2] + rnorm(n), c(-0.6, 0.7))
time <- round(rexp(n, exp(0.7 * X[, 1] - 0.5 * w)), 2) + 0.01
# A row censored before its node's first event fits either child, so none is censored early.
event <- pmax(rbinom(n, 1, 0.6), time < 0.6)
weight <- round(runif(n, 0.3, 3), 3)
X_nan <- replace(X, runif(length(X)) < 0.15, NA)
inputs <- data.frame(
  X = X, X_nan = X_nan, weight, y, y_hat, y2, y2_hat, w, w_hat, z, z_hat, dose, dose_hat,
  arm, arm_hat = arm_hat, label, time, event
)

# A case is a forest, its arguments, and the arguments of predict().
case <- function(forest, ..., ask = list(), weighted = TRUE) {
  list(forest = forest, arguments = list(...), ask = ask, weighted = weighted)
}
# No leaf size makes one of these a whole number of rows, so rounding cannot pick the quantile.
quantiles <- list(quantiles = c(0.1003, 0.5003, 0.9003))
cases <- list(
  regression = case(regression_forest, y),
  regression_alpha = case(regression_forest, y, alpha = 0.2, min.node.size = 12),
  multi_output = case(multi_regression_forest, cbind(y, y2)),
  probability = case(probability_forest, factor(label), min.node.size = 30, weighted = FALSE),
  quantile = case(quantile_forest, y, min.node.size = 40, ask = quantiles, weighted = FALSE),
  quantile_regression_splits = case(quantile_forest, y,
    regression.splitting = TRUE, min.node.size = 20, ask = quantiles, weighted = FALSE
  ),
  causal = case(causal_forest, y, w, y_hat, w_hat, alpha = 0),
  causal_dose = case(causal_forest, y, dose, y_hat, dose_hat, alpha = 0),
  causal_unstabilised = case(causal_forest, y, dose, y_hat, dose_hat,
    stabilize.splits = FALSE, alpha = 0.2, min.node.size = 25
  ),
  instrumental = case(instrumental_forest, y, w, z, y_hat, w_hat, z_hat,
    alpha = 0, min.node.size = 8
  ),
  instrumental_reduced_form = case(instrumental_forest, y, w, z, y_hat, w_hat, z_hat,
    alpha = 0, min.node.size = 8, reduced.form.weight = 0.4
  ),
  multi_arm = case(multi_arm_causal_forest, y, factor(arm), y_hat, arm_hat, alpha = 0),
  linear_model = case(lm_forest, cbind(y, y2), cbind(w, dose), cbind(y_hat, y2_hat),
    cbind(w_hat, dose_hat),
    stabilize.splits = TRUE, alpha = 0
  ),
  survival = case(survival_forest, time, event,
    fast.logrank = TRUE, alpha = 0.15, min.node.size = 25,
    ask = list(failure.times = c(0.205, 1.005))
  )
)

one_tree <- function(case, X, weights) {
  shared <- list(
    num.trees = 1, sample.fraction = 1, ci.group.size = 1, honesty = FALSE, mtry = 500,
    sample.weights = weights, compute.oob.predictions = FALSE, num.threads = 1
  )
  shared <- shared[names(shared) %in% names(formals(case$forest))]
  forest <- do.call(case$forest, c(list(X), case$arguments, shared))
  unname(matrix(do.call(predict, c(list(forest, X), case$ask))$predictions, n))
}

# Ties between splits show as a change when the order of features or of their values is reversed.
without_ties <- function(name, X, weights = NULL) {
  predictions <- one_tree(cases[[name]], X, weights)
  for (mirrored in list(X[, 3:1], -X, -X[, 3:1])) {
    if (!isTRUE(all.equal(predictions, one_tree(cases[[name]], mirrored, weights)))) {
      stop("tied splits in ", name)
    }
  }
  stopifnot(is.finite(predictions), nrow(unique(predictions)) >= 4)
  signif(predictions, 9)
}

outputs <- list()
for (name in names(cases)) {
  outputs[[paste0(name, ".plain")]] <- without_ties(name, X)
  outputs[[paste0(name, ".nan")]] <- without_ties(name, X_nan)
  if (cases[[name]]$weighted) {
    outputs[[paste0(name, ".weighted_nan")]] <- without_ties(name, X_nan, weight)
  }
}

# The causal survival forest needs out-of-bag rows for its nuisances, so its tree grows on a
# subsample and the other rows get NA. No row is censored before the horizon, which leaves the
# expected outcome as the only estimated nuisance.
forest <- causal_survival_forest(X_nan, time, w, event,
  W.hat = w_hat, horizon = 0.55, num.trees = 1, sample.fraction = 0.8, ci.group.size = 1,
  honesty = FALSE, mtry = 500, alpha = 0, sample.weights = weight, num.threads = 1, seed = 1
)
effects <- signif(predict(forest, X_nan)$predictions, 9)
outputs$causal_survival <- replace(effects, -get_tree(forest, 1)$drawn_samples, NA)
outputs$causal_survival_y_hat <- forest$Y.hat

write.csv(cbind(inputs, outputs), "grf_forests.csv", row.names = FALSE, quote = FALSE, na = "")
