"""Rules that hold for any work. Nothing here touches a file, the network or the clock."""
