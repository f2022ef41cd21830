"""Tables in any database that SQLAlchemy reaches. Only this package of the connectors loads SQLAlchemy."""
