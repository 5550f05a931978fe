"""The HTTP service and its search page. All but its keys, filters and limits need the extra `serve`."""
