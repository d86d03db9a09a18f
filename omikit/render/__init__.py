"""From notebooks to reports: papermill runs them, nbconvert assembles them, pandoc and Typst typeset them."""
