/* Every header in which this MPI declares functions. */
#ifndef CKPTPMPI_BACKEND_MPI_HEADERS_H
#define CKPTPMPI_BACKEND_MPI_HEADERS_H

#include <mpi.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#endif
