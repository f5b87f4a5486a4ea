"""What the user asked for, parsed and checked. Nothing here touches data."""
