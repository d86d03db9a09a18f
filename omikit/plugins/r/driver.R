# Serves the requests of session.py, with base R alone. The user's code has the global environment to itself,
# and nothing that it defines there is visible from here.
local(envir = new.env(parent = baseenv()), {
  session_directory <- commandArgs(TRUE)[1]
  driver_directory <- commandArgs(TRUE)[2]
  start_directory <- working_directory <- getwd()
  profile_objects <- as.list(globalenv(), all.names = TRUE)  # what .Rprofile defined
  function_registry <- new.env()  # the functions that Python can call, by handle
  handle_count <- 0L
  reported_packages <- character()
  opened_paths <- list()  # of the current request, as `read` and `written`
  test_cohort <- NULL
  # Compiling this file's functions takes longer than it could ever save, so only the user's code is compiled.
  # Likewise, the option `warn` has the user's value only while the user's code runs.
  jit_level <- compiler::enableJIT(0)
  profile_warning_level <- loaded_warning_level <- warning_level <- options(warn = 0)$warn
  options(device = function(...) grDevices::pdf(NULL))
  open_untracked_file <- file  # dependencies.R replaces file() with a slower one that records its path

  for (name in c("reachability.R", "dependencies.R", "results.R", "diagnostics.R")) {
    sys.source(file.path(driver_directory, name), environment(), keep.source = FALSE)
  }

  # Evaluate the promise `code` under the user's compiler level and warning level.
  run_user_code <- function(code) {
    compiler::enableJIT(jit_level)
    options(warn = warning_level)
    on.exit({
      warning_level <<- options(warn = 0)$warn
      jit_level <<- compiler::enableJIT(0)
    })
    code
  }

  # Return the entry `name` of a strategy's outputs `x`. A metric does not apply to a strategy that lacks it.
  get_output <- function(x, name) {
    if (is.character(name) && !name %in% names(x)) stop(errorCondition(name, class = "omikit_absent"))
    .subset2(x, name)
  }
  for (generic in c("$", "[[")) registerS3method(generic, "omikit_outputs", get_output)

  # Seed R's default generator with `seed`, and clear the record of the user's own calls of set.seed.
  reset_generator <- function(seed) {
    seed_calls <<- list()
    set_seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
  }

  # Run `text`, the content of `file`, in an empty global environment, and describe its function `name`.
  # The entries are those of describe_function and describe_dependencies, and `escalates_warnings`.
  # If there is no such function, the only entry is `defined`, the names of those that exist.
  load_script <- function(text, file, name) {
    code <- parse(text = text, srcfile = file, keep.source = FALSE, encoding = "UTF-8")
    rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
    list2env(profile_objects, globalenv())
    setwd(start_directory)
    reset_generator(0)
    # The code that runs has source references, as have the files that it sources, to locate its errors.
    options(keep.source = TRUE)
    located_code <- parse(text = text, srcfile = srcfilecopy(file, text), encoding = "UTF-8")
    warning_level <<- profile_warning_level
    suppressPackageStartupMessages({
      run_user_code(eval(located_code, globalenv()))
      lapply(find_required_packages(name), loadNamespace)
    })
    options(keep.source = FALSE)
    loaded_warning_level <<- warning_level
    working_directory <<- getwd()
    defined <- Filter(function(symbol) is.function(globalenv()[[symbol]]), ls(globalenv()))
    if (!name %in% defined) return(list(defined = as.list(defined)))
    description <- c(describe_function(globalenv()[[name]]), escalates_warnings = can_escalate_warnings())
    c(description, describe_dependencies(code, name))
  }

  # Call the function `handle` under `seed`, with the lists `unnamed` and `keywords` as its arguments. The names
  # of `unnamed` are placeholders. `kind` names the entry of `converters` for the result.
  call_function <- function(handle, unnamed, keywords, seed, kind) {
    values <- c(unnamed, keywords)
    if (startsWith(kind, "predict")) {
      # Scenarios share a test cohort, which is sent once. Compiled code may overwrite the copy that it gets.
      if (!is.null(values[[1]])) test_cohort <<- values[[1]]
      values[[1]] <- replace(test_cohort, TRUE, lapply(test_cohort, `*`, 1))
    } else if (kind != "sample") {
      warning_level <<- loaded_warning_level
    }
    # The call holds names and not values, or a message that quotes it would print the whole cohort.
    arguments <- lapply(names(values), as.name)
    names(arguments) <- replace(names(values), seq_along(unnamed), "")
    method <- function_registry[[as.character(as.integer(handle))]]
    frame <- list2env(c(values, .method = method), parent = globalenv())
    call_with_seed <- function(seed) {
      setwd(working_directory)
      reset_generator(seed)
      run_user_code(eval(as.call(c(quote(.method), arguments)), frame))
    }
    result <- converters[[kind]](call_with_seed(seed))
    if (kind %in% c("population", "sample")) {
      check_seed_calls(function() call_with_seed((seed + 2^30) %% 2^31), allow_restored = kind == "population")
    }
    result
  }

  commands <- list(list_packages = list_installed_packages, load = load_script, call = call_function)

  # Run the command of `request`. Return its value or its error, with the warnings that it gave, the paths that it
  # opened and the packages that it loaded.
  handle_request <- function(request) {
    rm(list = as.character(as.integer(request$released)), envir = function_registry)
    opened_paths <<- list()
    warnings <- character()
    stack <- NULL
    command <- request$command
    response <- tryCatch(
      withCallingHandlers(
        list(value = simplify_value(do.call(commands[[command]], request$arguments), command == "call")),
        warning = function(condition) {
          # From level 2, R itself turns the warning into an error, which the user's code may catch.
          if (getOption("warn") >= 2) return()
          warnings <<- union(warnings, conditionMessage(condition))
          tryInvokeRestart("muffleWarning")
        },
        error = function(condition) {
          calls <- sys.calls()
          stack <<- describe_stack(condition, calls)
        }
      ),
      omikit_absent = function(condition) list(absent = conditionMessage(condition)),
      omikit_seed_reset = function(condition) list(seed_reset = conditionMessage(condition)),
      error = function(condition) {
        simplify_value(c(list(error = paste(conditionMessage(condition), collapse = "\n")), stack))
      }
    )
    effects <- list(warnings = warnings, read = opened_paths$read, written = opened_paths$written)
    new_packages <- setdiff(loadedNamespaces(), reported_packages)
    reported_packages <<- c(reported_packages, new_packages)
    c(response, simplify_value(c(lapply(effects, as.list), list(packages = get_loaded_builds(new_packages)))))
  }

  # Open `path` in `mode`, pass the connection to `action`, and close it: the user's code may close all open ones.
  use_connection <- function(path, mode, action) {
    connection <- open_untracked_file(path, mode)
    on.exit(close(connection))
    action(connection)
  }

  # Tell session.py that the response is complete, or give the `reason` why it could not be written.
  send_status <- function(reason = "") {
    while (sink.number()) sink()
    cat("\001omikit\001", reason, "\n", sep = "")
    flush(stdout())
  }

  # Write `response` to the response file. Return "", or the reason for a failure: close() only warns of one.
  write_response <- function(response) {
    serialize_response <- function(connection) serialize(response, connection, xdr = FALSE, version = 2)
    tryCatch(
      {
        use_connection(file.path(session_directory, "response"), "r+b", serialize_response)
        ""
      },
      error = conditionMessage,
      warning = conditionMessage
    )
  }

  send_status()
  while (length(use_connection("stdin", "r", function(pipe) readLines(pipe, 1)))) {
    response <- handle_request(use_connection(file.path(session_directory, "request"), "rb", unserialize))
    reason <- write_response(response)
    send_status(reason)
  }
})
