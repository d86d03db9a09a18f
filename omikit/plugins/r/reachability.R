# Selects the code that a function can reach, so that other edits leave its hash unchanged.
# ../reachability.py does the same for Python.

# Code that uses one of these can reach any definition.
reflection_functions <- c(
  "get", "get0", "mget", "getFunction", "getAnywhere", "exists", "match.fun", "do.call", "exec", "call",
  "eval", "evalq", "eval.parent", "parse", "str2lang", "as.name", "as.symbol", "ls", "globalenv", "environment",
  "as.environment", "parent.frame"
)

# Deparse `expression` without attributes, and so without source references.
deparse_code <- function(expression) {
  paste(deparse(expression, backtick = TRUE, control = c("keepInteger", "keepNA", "hexNumeric")), collapse = "\n")
}

# Return the symbols and strings in `expression`, and the words of those strings. Reflection gives ".GlobalEnv".
find_references <- function(expression) {
  if (is.character(expression)) {
    text <- expression[validEnc(expression)]
    return(c(text, unlist(strsplit(text, "[^[:alnum:]._]+"))))
  }
  if (is.name(expression)) return(as.character(expression))
  if (!is.call(expression) && !is.pairlist(expression)) return(character())
  parts <- as.list(expression)
  references <- unique(unlist(lapply(parts, find_references), use.names = FALSE))
  if (is.call(expression) && any(all.names(parts[[1]]) %in% reflection_functions)) {
    binds_matrices <- grepl("^do\\.call\\(\"?[cr]bind\"?,", deparse_code(expression))
    if (!binds_matrices) references <- c(references, ".GlobalEnv")
  }
  references
}

# Return the name that the statement `expression` assigns, or "".
get_assigned_name <- function(expression) {
  is_assignment <- is.call(expression) && is.name(expression[[1]]) && as.character(expression[[1]]) %in% c("<-", "=")
  if (is_assignment && !is.call(expression[[2]])) as.character(expression[[2]]) else ""
}

# Return whether R can call the function `name` implicitly: as a hook, as a method of an existing S3 generic, or
# as a method for a class among `references`.
is_implicitly_called <- function(name, references) {
  dots <- gregexpr(".", name, fixed = TRUE)[[1]]
  scopes <- c(globalenv(), lapply(loadedNamespaces(), asNamespace))
  is_generic <- function(prefix) {
    !nzchar(prefix) || any(vapply(scopes, function(scope) exists(prefix, scope, mode = "function"), NA))
  }
  dots[1] > 0 && any(vapply(substring(name, 1, dots - 1), is_generic, NA) | substring(name, dots + 1) %in% references)
}

# Return the text of the function `name`, of the functions that it reaches and of all other top-level
# statements, as `code`. It searches `statements`, the R files among `paths`, and those that the reached code
# names; `sourced` lists these files.
find_reachable_code <- function(statements, name, paths) {
  sourced <- character()
  references <- name
  repeat {
    for (path in grep("\\.[Rr]$", c(paths, references), value = TRUE)) {
      if (!file.exists(path) || normalizePath(path, "/") %in% sourced) next
      parsed <- tryCatch(parse(path, keep.source = FALSE, encoding = "UTF-8"), error = function(error) NULL)
      if (!is.null(parsed)) sourced <- c(sourced, normalizePath(path, "/"))
      statements <- c(statements, as.list(parsed))
    }
    assigned <- vapply(statements, get_assigned_name, "")
    # The order matters where a name is assigned twice, so those assignments count as other statements.
    is_definition <- nzchar(assigned) & !assigned %in% assigned[duplicated(assigned)]
    is_definition[is_definition] <- vapply(statements[is_definition], function(statement) {
      is.call(statement[[3]]) && identical(statement[[3]][[1]], quote(`function`))
    }, NA)
    is_reached <- !is_definition | ".GlobalEnv" %in% references | sub("<-$", "", assigned) %in% references
    is_reached[!is_reached] <- vapply(assigned[!is_reached], is_implicitly_called, NA, references)
    new_references <- setdiff(unlist(lapply(statements[is_reached], find_references)), references)
    if (!length(new_references)) break
    references <- c(references, new_references)
  }
  text <- enc2utf8(vapply(statements, deparse_code, ""))
  code <- c(text[!is_definition], sort(text[is_definition & is_reached], method = "radix"))
  list(code = paste(code, collapse = "\n"), sourced = as.list(sourced))
}
