"""Whether the defaults' answers hold on data that their models did not make."""
