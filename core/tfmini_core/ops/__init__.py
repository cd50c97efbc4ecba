"""The schemas of all op types, by family. Each module here is loaded at the first look-up."""
