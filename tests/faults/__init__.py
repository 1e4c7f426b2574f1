"""Runs of every kind under injected faults, judged by what the services hold afterwards.

stories    what people do in each kind of run, step by step
plan       which faults go into which run
play       plays one story in a company of its own, with real worker processes
saboteur   injects the faults, from the proxy before each service
hazards    the troubles that belong to no single write
effects    reads the services; promises judges what it read
sweep      plays references and trials side by side; report prints the table
moving     the other measurement: no service fails, but the world moves during a drift run
"""
