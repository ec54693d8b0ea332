"""The manager, which evolves populations side by side without knowing their kinds."""
