"""All that runs the user's code for a trial, in its one sandbox. The hook uses none of it."""
