"""Scripts that refuse IR on which the tools would crash, or give PTX that no driver takes."""
