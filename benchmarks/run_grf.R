# Run R grf on each job folder named on the command line; harness.py writes the folders.
library(grf)

read_arrays <- function(folder) {
  paths <- list.files(folder, "\\.bin$", full.names = TRUE)
  names(paths) <- sub("\\.bin$", "", basename(paths))
  lapply(paths, function(path) {
    values <- readBin(path, "double", file.size(path) / 8)
    drop(matrix(values[-(1:2)], values[1], values[2], byrow = TRUE))
  })
}

write_arrays <- function(folder, arrays) {
  dir.create(folder)
  for (name in names(arrays)) {
    values <- matrix(arrays[[name]], NROW(arrays[[name]]))
    writeBin(as.double(c(dim(values), t(values))), file.path(folder, paste0(name, ".bin")))
  }
}

read_settings <- function(folder) {
  fields <- read.dcf(file.path(folder, "settings.txt"))[1, ]
  lapply(fields, function(value) type.convert(gsub('"', "", value), as.is = TRUE))
}

fit_forest <- function(job) {
  rows <- job$keywords
  # Only the inputs that the job has are passed: not every forest takes weights.
  optional <- list(
    clusters = rows[["clusters"]], sample.weights = rows[["sample_weight"]],
    Y.hat = rows[["outcome_hat"]], W.hat = rows[["treatment_hat"]]
  )
  grow <- function(forest, ...) {
    common <- list(num.trees = job$trees, num.threads = job$threads, seed = 1)
    do.call(forest, c(list(job[["X"]], ...), common, Filter(Negate(is.null), optional)))
  }
  switch(job$family,
    regression = grow(switch(job$library,
      grf = regression_forest,
      grf_local_linear = ll_regression_forest,
      grf_boosted = boosted_regression_forest
    ), job$y),
    multi_output = grow(multi_regression_forest, job$y),
    probability = grow(probability_forest, factor(job$y)),
    causal = grow(causal_forest, job$y, rows[["treatment"]]),
    instrumental = grow(instrumental_forest, job$y, rows[["treatment"]], rows$instrument),
    multi_arm = grow(multi_arm_causal_forest, job$y, factor(rows[["treatment"]])),
    linear_model = grow(lm_forest, job$y, rows[["treatment"]]),
    quantile = grow(quantile_forest, job$y),
    survival = grow(survival_forest, job$y, rows$event,
      compute.oob.predictions = FALSE, fast.logrank = job$library == "grf_fast_logrank"
    ),
    causal_survival = grow(causal_survival_forest, job$y, rows[["treatment"]], rows$event,
      horizon = job$horizon
    )
  )
}

predict_forest <- function(job, forest, X, std = FALSE) {
  ask <- function(...) predict(forest, X, num.threads = job$threads, ...)
  answer <- if (std) {
    ask(estimate.variance = TRUE)
  } else {
    switch(job$family,
      quantile = ask(quantiles = job$quantiles),
      survival = ask(failure.times = job$times),
      ask()
    )
  }
  c(list(prediction = answer$predictions), if (std) list(std = sqrt(answer$variance.estimates)))
}

# The median time of a call, repeated while the total is under the budget, and its last result.
timed <- function(call, budget) {
  times <- c()
  repeat {
    result <- NULL
    start <- Sys.time()
    result <- call()
    times <- c(times, as.double(Sys.time() - start, units = "secs"))
    if (sum(times) >= budget) return(list(seconds = median(times), result = result))
  }
}

peak_megabytes <- function() {
  as.double(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) * 1024e-6
}

saved_megabytes <- function(forest) {
  path <- tempfile()
  on.exit(unlink(path))
  saveRDS(forest, path, compress = FALSE)
  file.size(path) / 1e6
}

run <- function(folder) {
  job <- c(read_settings(folder), read_arrays(folder))
  job$keywords <- read_arrays(file.path(folder, "keywords"))
  measures <- strsplit(job$measures, " ")[[1]]
  fit <- timed(function() fit_forest(job), if ("prediction" %in% measures) 0 else 0.5)
  forest <- fit$result
  predict_time <- function(...) timed(function() predict_forest(job, forest, ...), 0.5)$seconds
  results <- list(fit_time = fit$seconds)
  for (measure in measures) {
    results <- c(results, switch(measure,
      prediction = predict_forest(job, forest, job$X_test, job$has_std),
      predict_time = list(predict_time = predict_time(job$X_test)),
      std_time = list(std_time = predict_time(job$X_test, TRUE)),
      row_time = list(row_time = predict_time(job$X_test[1, , drop = FALSE])),
      peak = list(peak = peak_megabytes()),
      size = list(size = saved_megabytes(forest))
    ))
  }
  write_arrays(file.path(folder, "results"), results)
}

for (folder in commandArgs(trailingOnly = TRUE)) run(folder)
