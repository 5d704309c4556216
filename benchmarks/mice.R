# Rscript mice.R FOLDER N_DRAWS METHOD imputes every FOLDER/*.csv with mice.
# Beside each it writes NAME.draws, the tables one below the other, and NAME.seconds.
suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
n_draws <- as.integer(arguments[2])
method <- if (arguments[3] == "default") NULL else arguments[3]
set.seed(1)

for (path in list.files(arguments[1], "\\.csv$", full.names = TRUE)) {
  table <- read.csv(path, stringsAsFactors = TRUE, na.strings = "")
  # With gaps in one column only, the first iteration is already exact.
  n_iterations <- if (sum(colSums(is.na(table)) > 0) == 1) 1 else 5
  seconds <- system.time(
    imputed <- mice(table, n_draws, method, maxit = n_iterations, printFlag = FALSE)
  )[["elapsed"]]
  draws <- do.call(rbind, complete(imputed, "all"))
  write.csv(draws, sub("csv$", "draws", path), row.names = FALSE)
  writeLines(format(seconds), sub("csv$", "seconds", path))
}
