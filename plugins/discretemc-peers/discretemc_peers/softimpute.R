# Fit softImpute to the entries in a folder, and write there each side's centre and factors.
suppressMessages(library(softImpute))

arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
given <- as.list(as.numeric(arguments[-1]))
names(given) <- c("n_rows", "n_cols", "n_entries", "rank", "lambda", "maxit", "thresh", "seed")

entries <- matrix(readBin(path("entries"), "double", 3 * given$n_entries), ncol = 3)
shape <- c(given$n_rows, given$n_cols)
x <- new("Incomplete", sparseMatrix(entries[, 1], entries[, 2], x = entries[, 3], dims = shape))
x <- biScale(x, row.scale = FALSE, col.scale = FALSE)

# R loads code and looks up methods on first use, which is not to be timed.
invisible(suppressWarnings(softImpute(x, given$rank, given$lambda, "als", maxit = 1)))

set.seed(given$seed)
seconds <- system.time(
  fit <- softImpute(x, given$rank, given$lambda, "als", given$thresh, given$maxit)
)[["elapsed"]]

left <- as.matrix(fit$u) %*% diag(fit$d, length(fit$d))
writeBin(c(attr(x, "biScale:row")$center, left), path("rows"))
writeBin(c(attr(x, "biScale:column")$center, fit$v), path("cols"))
writeBin(seconds, path("seconds"))
