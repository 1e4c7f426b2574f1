"""The review page. `public/` is what signing in needs; `static/` is for those who have."""
