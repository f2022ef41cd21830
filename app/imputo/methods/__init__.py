"""The imputation methods. `catalogue` lists them; it stands apart so that `auto` can be imported without pydantic."""
