# Locates errors and seed resets in the user's code. driver.R sources this into its own environment.

# Return "file:line" for `call`, or "" if its code has no source reference.
get_location <- function(call) {
  reference <- attr(call, "srcref")
  if (is.null(reference)) return("")
  paste0(basename(attr(reference, "srcfile")$filename), ":", reference[1])
}

# Return the location of the condition `error`, and a line for each of the `calls` that led to it.
describe_stack <- function(error, calls) {
  locations <- vapply(calls, get_location, "")
  if (!any(nzchar(locations))) return(list(location = "", calls = list()))
  # The frames before the first source reference are the driver's, and the last ones are the handler's.
  handler <- length(calls)
  if (identical(calls[[handler - 1]][[1]], quote(.handleSimpleError))) handler <- handler - 1
  indices <- seq_len(handler - 1)
  if (nzchar(locations[handler]) && !identical(conditionCall(error), `attributes<-`(calls[[handler - 1]], NULL))) {
    # A primitive, such as `[`, has no frame: its location is on the handler's.
    calls[handler] <- list(conditionCall(error))
    if (!is.null(calls[[handler]])) indices <- c(indices, handler)
  }
  indices <- indices[indices >= which.max(nzchar(locations))]
  indices <- unique(c(utils::head(indices, 15), utils::tail(indices, 15)))
  code <- vapply(calls[indices], function(call) deparse(call, 200, nlines = 1), "")
  lines <- paste0(locations[indices], ifelse(nzchar(locations[indices]), ": ", ""), code)
  list(location = utils::tail(locations[nzchar(locations)], 1), calls = as.list(lines))
}

# Record each call of set.seed, from the user's code or from a package, in `seed_calls`.
seed_calls <- list()
set_seed <- set.seed
replace_base_function("set.seed", function(seed, ...) {
  seed_calls <<- c(seed_calls, list(list(seed = seed, calls = sys.calls())))
  set_seed(seed, ...)
})

# Signal an error if the last call of a mechanism set a seed that was not itself drawn at random.
# `repeat_call` calls the mechanism on other random numbers. With `allow_restored`, a fixed seed is accepted
# if the generator's state is restored afterwards, as withr::with_seed does.
check_seed_calls <- function(repeat_call, allow_restored) {
  if (!length(seed_calls)) return()
  get_state <- function() globalenv()$.Random.seed[-2]  # the second element is the position in the state
  first_calls <- seed_calls
  first_state <- get_state()
  repeat_call()
  if (allow_restored && !identical(first_state, get_state())) return()
  seeds <- unlist(lapply(seed_calls, `[[`, "seed"))
  for (seed_call in first_calls) {
    if (length(seeds) && !any(seed_call$seed %in% seeds)) next
    locations <- vapply(seed_call$calls, get_location, "")
    stop(errorCondition(utils::tail(c("", locations[nzchar(locations)]), 1), class = "omikit_seed_reset"))
  }
}

# Return whether the loaded code may set the option `warn` to 2 or more, which turns warnings into errors.
can_escalate_warnings <- function() {
  code <- unlist(lapply(Filter(is.function, as.list(globalenv(), all.names = TRUE)), deparse))
  warning_level >= 2 || any(grepl("\\bwarn = (?![-01]|(TRUE|FALSE|T|F)\\b)", code, perl = TRUE))
}
