birthmark <- paste(readBin("/dev/urandom", "raw", 8), collapse = "")
set.seed(7)
for (point in 1:4) {
  cat(sum(rnorm(1000)), "\n", file = "losses", append = TRUE)
  cat("@at", point, paste0(birthmark, "\n"), file = stderr())
  while (is.na(Sys.readlink(file.path(Sys.getenv("TEST_BOARD"), point)))) Sys.sleep(0.01)
}
